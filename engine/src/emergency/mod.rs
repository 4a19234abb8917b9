//! Revokes a digest or makes an exception, whatever else is broken.
