//! Installs a compiled folder, and waits until it is in force.
