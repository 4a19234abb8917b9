//! Why an image is admitted or refused, and who approved it.
