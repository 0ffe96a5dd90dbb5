"""SimKGC: two tuned text encoders."""
