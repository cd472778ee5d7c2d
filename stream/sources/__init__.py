"""Files and topics behind one interface, and guessing how to read them."""
