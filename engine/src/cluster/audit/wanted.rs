//! The admission objects that a cluster should have.

use preclear_compiler::drift::{self, Drift};
use preclear_compiler::{Compiled, InUse};
use serde_json::Value;

use crate::release::compile::{self, Options};
use crate::release::state::in_use_at;
use crate::{Context, Result, TrustedApprovals};

/// One set for each Target, and one for a folder that belongs to none. They differ only in their
/// lists of current images, which change no verdict, so a cluster may have any of them.
pub(super) struct Wanted(Vec<Vec<Value>>);

impl Wanted {
    pub(super) fn new(
        trusted: &TrustedApprovals<'_>,
        options: &Options,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut all = vec![objects(trusted, options, InUse::default(), context)?];
        // The warnings are the same each time.
        let quiet = context.silenced();
        let mut seen = vec![InUse::default()];
        for target in trusted.project().targets().unwrap_or_default() {
            let in_use = in_use_at(&target.output_folder());
            let is_audited = |name: &String| trusted.policies().any(|it| it.name == *name);
            if target.policies().iter().any(|it| is_audited(&it.name)) && !seen.contains(&in_use) {
                seen.push(in_use.clone());
                all.push(objects(trusted, options, in_use, &quiet)?);
            }
        }
        Ok(Self(all))
    }

    /// How a cluster's objects differ from the set that is nearest to them.
    pub(super) fn drift(&self, live: &[Value]) -> Vec<Drift> {
        let size = |all: &Vec<Drift>| all.iter().map(|it| 1 + it.fields.len()).sum::<usize>();
        let each = self.0.iter().map(|wanted| drift::between(wanted, live));
        each.min_by_key(size).unwrap_or_default()
    }
}

fn objects(
    trusted: &TrustedApprovals<'_>,
    options: &Options,
    in_use: InUse,
    context: &Context<'_>,
) -> Result<Vec<Value>> {
    let compilation = compile::compile(trusted, options, in_use, context)?;
    Ok(Compiled::all_objects(&compilation.compiled))
}
