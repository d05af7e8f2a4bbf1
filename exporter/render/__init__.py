"""Tables, JSON, CSV and FOCUS, as returned text. It knows neither the terminal nor HTTP."""
