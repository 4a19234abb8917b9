//! Preclear as a library: approves, pins, compiles and audits container images.
