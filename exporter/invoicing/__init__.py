"""Reports, exceptions, closing and corrections. It knows no output format."""
