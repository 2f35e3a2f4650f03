"""One module for each group of rows. It defines `run(scratch: Path) -> Iterable[Row]`."""
