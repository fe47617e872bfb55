"""Stock Caffe, run as a process. It is the reference for what a prototxt means."""
