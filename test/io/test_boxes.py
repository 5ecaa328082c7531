import pytest

from statrec_ros.errors import InputError
from statrec_ros.io.sequences import image_key, read_boxes

HEADER = "image,x,y,width,height\n"


@pytest.fixture
def read(tmp_path):
    def rows(text):
        (tmp_path / "boxes.csv").write_bytes(text.encode())
        return read_boxes(tmp_path / "boxes.csv")

    return rows


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}007,1.5,2,30,40",
        "\ufeffImage, X, Y, W, H\r\n\r\n007.png, 1.5, 2, 30, 40\r\n,,,,\r\n",
        "Boxes of Monday\nframe;x;y;width;height\n7;1,5;2;30;40\n",
        'note\theight\twidth\ty\tx\tfile\n"a\tb"\t40\t30\t2\t1.5\tC:\\parts\\007.JPG\n',
    ],
)
def test_as_people_and_spreadsheets_write_them(read, text):
    (row,) = read(text)
    assert (row.image, row.box) == (image_key("007"), (1.5, 2, 30, 40))


@pytest.mark.parametrize(
    "row", ["a,1,2,3", "a,1,5,2,30,40", "a,1,2,0,4", "a,nan,2,3,4", "a,,2,3,4"]
)
def test_a_row_that_is_no_box_is_named(read, row):
    with pytest.raises(InputError, match="Line 3"):
        read(f"{HEADER}a,1,2,3,4\n{row}")


def test_corners_are_not_taken_for_sizes(read):
    with pytest.raises(InputError, match="no header"):
        read("image,x1,y1,x2,y2\na,1,2,3,4")


@pytest.mark.parametrize(
    ("delimiter", "number", "other"),
    [
        (",", '"1,305"', "2"),
        (";", "1,305", "2"),
        (";", "1.305", "2"),
        (";", "1.305", "2,5"),
        ("\t", "1,305", "2.5"),
    ],
)
def test_what_may_be_thousands_is_not_taken_for_a_fraction(read, delimiter, number, other):
    with pytest.raises(InputError, match=r"Line 2 .* has '1[.,]305'.*Write 1305"):
        read(HEADER.replace(",", delimiter) + delimiter.join(["a", number, other, "30", "40"]))


@pytest.mark.parametrize("row", ["a,1.305,2,3,4", "a;1,305;2,5;3;4", "a;1.3050;2;3;4"])
def test_a_fraction_is_taken_where_the_decimal_mark_is_clear(read, row):
    assert read(HEADER.replace(",", row[1]) + row)[0].box[0] == 1.305


def test_a_split_number_does_not_hide_in_an_empty_column(read):
    with pytest.raises(InputError, match=r"Line 2 .* 7 cells under 6 names"):
        read("image,x,y,width,height,note\na,1,305,2,30,40,")
