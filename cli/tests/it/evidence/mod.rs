//! What counts as evidence for an image, and what it must say.

mod children;
mod gate;
mod hidden;
mod min_age;
mod real_tools;
mod revocation;
mod sboms;
mod scans;
mod taking;
mod trust_roots;
mod vex;
