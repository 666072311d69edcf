"""Applications that filter live mail. Each separates its pure logic from its input and output."""
