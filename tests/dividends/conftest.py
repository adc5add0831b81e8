import pytest


@pytest.fixture
def write_tables(tmp_path):
    """Return a function that writes the contest's files from their text, and returns their directory."""

    def write(years, companies="股票编号,上市年限\n1,20\n2,20\n", days=None, encoding="gbk"):
        for name, text in {"年数据.csv": years, "基础数据.csv": companies, "日数据.csv": days}.items():
            if text is not None:
                (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path

    return write
