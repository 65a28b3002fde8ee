// With this file, a function may be declared without a body.
