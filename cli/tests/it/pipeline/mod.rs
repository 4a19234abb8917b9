//! `sync` and the step commands are one pipeline, and agree.

mod agreeing;
mod property;
