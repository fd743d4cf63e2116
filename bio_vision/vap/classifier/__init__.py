"""The bottom-up classifier: CNN features into a kernel SVM, and the gist."""
