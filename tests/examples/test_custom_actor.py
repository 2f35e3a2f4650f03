import os
from unittest import mock

from examples import custom_actor


def test_the_standing_order_pays_each_instalment_once_across_a_restart(capsys):
    with mock.patch.dict(os.environ, ARKNODE_OPERATOR_URL="a setting of the user's"):
        custom_actor.main()
    lines = capsys.readouterr().out.splitlines()
    assert "rent: paid 2 of 3" in lines
    assert "order/rent is in the dump" in lines
    assert lines[-1] == "the landlord has 15000 sat"
