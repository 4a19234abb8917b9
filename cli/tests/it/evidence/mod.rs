//! What counts as evidence for an image, and what it must say.

mod children;
