import pytest

from arknode.adapters.sse import Frame, FrameParser
from arknode.adapters.transport import TransportError

TEXT = b": hi\n\ndata: one\n\nevent: failure\ndata:two\ndata:  three\n\nevent: EOS\n\ndata: x\n"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1_000])
def test_frames_do_not_depend_on_how_the_bytes_arrive(line_end, size):
    text, parser = TEXT.replace(b"\n", line_end), FrameParser()
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    frames = [frame for chunk in chunks for frame in parser.feed(chunk)]
    assert frames == [Frame(b"one"), Frame(b"two\n three", "failure"), Frame(b"", "EOS")]


@pytest.mark.parametrize("chunk", [b"x" * 10, b"data: xxx\n"])
def test_the_limit_is_on_one_frame_not_on_the_stream(chunk):
    parser = FrameParser(limit=100)
    assert len(list(parser.feed(b"data: x\n\n" * 100))) == 100
    assert list(parser.feed(chunk * 10)) == []
    with pytest.raises(TransportError, match="longer than 100"):
        list(parser.feed(chunk))
