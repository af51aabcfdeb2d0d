"""Reading a download in three steps: `discovery`, `readers` and `joins`. `loading` runs them."""
