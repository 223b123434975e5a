"""A lake whose names would break any SQL, JSON, path or metric that did not treat them as text."""

import support

SCHEMA = 'it\'s "100%" ünï; --'
TABLES = ['a"); DROP TABLE ducklake_table; --', "two\nlines\r\\n {0} ?", "注文 %2F.x|g:1", "$source"]
COLUMN = "na\"me' ?\n.quit {}"


def build(directory):
    steps = [{"create_schema": SCHEMA}]
    for table in TABLES:
        steps.append({"create_table": [SCHEMA, table, [["id", "int64"], [COLUMN, "varchar"], ["x", "float64"]]]})
        steps += [{"insert": [table, 10]}, {"insert_inlined": table}]
    return support.lake("build", directory / "the lake's 50% ü", stdin=steps)


def identifier(*parts):
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
