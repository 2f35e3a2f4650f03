"""What sets kinds of operation apart."""

from arknode.messages.actions import Kind

PAYS_NOBODY = (
    Kind.DEPOSIT,
    Kind.RECEIVE,
    Kind.SPENT_ELSEWHERE,
    Kind.BOARD,
    Kind.REFRESH,
    Kind.FORWARD,
    Kind.IMPORT,
    Kind.EXIT,
    Kind.REFUND,
)
"""A repeat of these costs a fee at worst. An exit may be a defence, and names its coins."""
