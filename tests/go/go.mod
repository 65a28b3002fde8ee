module weft/tests

go 1.16
