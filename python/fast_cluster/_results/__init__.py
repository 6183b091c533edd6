"""What results and streams share, whichever method made them."""
