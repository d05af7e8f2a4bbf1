"""Works out what is due to each destination, and sends it. It never decides what an account is charged."""
