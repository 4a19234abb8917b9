//! The commands, one file each.

mod apply;
mod approve;
mod audit;
mod build;
mod check;
mod compile;
mod completions;
mod diff;
mod emergency;
mod except;
mod explain;
mod find;
mod import;
mod init;
mod krm;
mod migrate;
mod pin;
mod prune;
mod revoke;
mod schema;
mod sync;
mod test;
mod verify;

use preclear_engine::Context;

use crate::exit::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Init(init::Args),
    Sync(sync::Args),
    Apply(apply::Args),
    Revoke(revoke::Args),
    Except(except::Args),
    Explain(explain::Args),
    Find(find::Args),
    Audit(audit::Args),
    Verify(verify::Args),
    Test(test::Args),
    Diff(diff::Args),
    Import(import::Args),
    Schema(schema::Args),
    Approve(approve::Args),
    Pin(pin::Args),
    Compile(compile::Args),
    Check(check::Args),
    Build(build::Args),
    Krm(krm::Args),
    Prune(prune::Args),
    Migrate(migrate::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        match self {
            Self::Sync(args) => args.run(context),
            Self::Migrate(args) => args.run(context),
            Self::Build(args) => args.run(context),
            Self::Approve(args) => args.run(context),
            Self::Verify(args) => args.run(context),
            Self::Compile(args) => args.run(context),
            Self::Apply(args) => args.run(context),
            Self::Revoke(args) => args.run(context),
            Self::Except(args) => args.run(context),
            Self::Explain(args) => args.run(context),
            Self::Find(args) => args.run(context),
            Self::Pin(args) => args.run(context),
            Self::Check(args) => args.run(context),
            Self::Krm(args) => args.run(context),
            Self::Test(args) => args.run(context),
            Self::Init(args) => args.run(context),
            Self::Audit(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::Prune(args) => args.run(context),
            Self::Import(args) => args.run(),
            Self::Schema(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}
