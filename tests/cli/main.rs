//! Tests of the binary, each in a scratch home and against a mock server of its own.

mod configuration;
mod discovery;
mod layout;
mod one_shot;
mod repl;
mod sessions;
mod support;
