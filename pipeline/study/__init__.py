"""Studies: comparing variants of the params on paired training runs."""
