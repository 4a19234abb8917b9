//! Which approved images hold a package or a vulnerability.
