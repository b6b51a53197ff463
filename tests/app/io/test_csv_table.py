from scanmend.app.io.csv_table import encode_csv


def test_encode_csv_escapes_formulas():
    assert encode_csv([["=1+1", "-0.5", "@a", "-b"]]) == b"'=1+1,-0.5,'@a,'-b\r\n"
