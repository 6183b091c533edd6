"""Errors that name a row, and keep it as a number for callers that count rows differently."""


def row_error(template: str, row: int, column: int | None = None) -> ValueError:
    """A ValueError with the attributes ``row`` and ``column``. ``template`` contains ``{row}``."""
    error = ValueError(template.replace("{row}", str(row), 1))
    vars(error).update(row=int(row), column=column, _template=template)
    return error


def in_block(error: ValueError, block: int, first_row: int | None) -> ValueError:
    """An error about one block's rows as an error about all. ``first_row`` may be unknown."""
    fields = vars(error)
    if "_template" not in fields:
        error.add_note(f"This is about block {block}, whose rows count from 0.")
        return error
    if first_row is None:
        return ValueError(
            fields["_template"].replace("{row}", f"{fields['row']} of block {block}", 1)
        )
    return row_error(fields["_template"], first_row + fields["row"], fields["column"])
