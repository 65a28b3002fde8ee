module weft/generic

go 1.18
