"""Steps that both the topic model and the spike model take."""
