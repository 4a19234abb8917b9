//! The stable code of each kind of finding. docs/reference/findings.md is printed from this table,
//! and from the example that each code must have in cli/tests/findings/.

use std::fmt;

macro_rules! codes {
    ($($variant:ident $name:literal: $meaning:literal, $remedy:literal;)*) => {
        /// What kind of thing a [`Finding`](crate::Finding) reports. Scripts match on a
        /// code's name, so a name never changes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// Every code, in the order of the manual.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Such as `invalid-policy`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// One sentence on what has happened.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }

            /// What to do about it in general. A finding's own help is more exact.
            pub fn remedy(self) -> &'static str {
                match self {
                    $(Self::$variant => $remedy,)*
                }
            }
        }
    };
}

codes! {
    // Input.
    InvalidUsage "invalid-usage":
        "The arguments do not fit together, or one has a bad value.",
        "Run the command with `--help`.";
    InvalidPolicy "invalid-policy":
        "A policy is missing, or has an error.",
        "Correct the line that is named.";
    PolicyWarning "policy-warning":
        "A policy is valid, and probably does not say what was meant.",
        "Write what the finding suggests.";
    InvalidTarget "invalid-target":
        "A Target is missing, or has an error.",
        "Correct the line that is named.";
    InvalidInput "invalid-input":
        "A manifest, a dump or a list of images cannot be read.",
        "Correct the file, or leave it out with `--exclude`.";
    NothingChecked "nothing-checked":
        "The input holds nothing that this command looks at.",
        "Check the command that made the input.";
    FileError "file-error":
        "A file or folder cannot be read or written.",
        "Check the path and its permissions.";
    FileInTheWay "file-in-the-way":
        "A file that Preclear did not write is where its output would go.",
        "Move the file, or choose another place.";
    ToolMissing "tool-missing":
        "A program that this command runs is not installed.",
        "Put it on `PATH`.";
    ToolFailed "tool-failed":
        "kubectl or cosign failed, or a program passed its limit of time, output or memory.",
        "Its own message is quoted. Mend the cause, and run the command again.";

    // Approvals.
    ImageRefused "image-refused":
        "An image does not meet the policy, so it cannot be approved.",
        "Have it signed or attested as its rule asks, or use another image.";
    CouldNotVerify "could-not-verify":
        "A registry gave no answer, or evidence could not be judged.",
        "Run the command again. Nothing was approved or removed because of it.";
    VerifierWarning "verifier-warning":
        "A login, a registry or a trust root needs attention.",
        "Mend what is named, before it fails a run.";
    NoEvidence "no-evidence":
        "Some approvals were rebuilt under a rule that asks for no evidence.",
        "Make sure that you know each image in the list.";
    NotPromoted "not-promoted":
        "A digest has not stood approved for long enough under the policy that `promotedFrom` names.",
        "Release it there first, and wait.";
    TagMismatch "tag-mismatch":
        "The digest in a reference is not the one that its tag names. The digest is what runs.",
        "Run `preclear sync`, which pins the tag that is written.";
    InvalidLock "invalid-lock":
        "A lock or a record is signed off, and this release cannot read it.",
        "Upgrade Preclear.";
    LockMissing "lock-missing":
        "A policy needs approvals, and its folder of records or a lock that it names is not there.",
        "Restore it from Git, or approve an image to start one.";
    LockUntrusted "lock-untrusted":
        "A lock is unsigned, edited, or signed by someone who may not approve it.",
        "Restore it from Git. Or delete it, and run `preclear sync`.";
    RecordUntrusted "record-untrusted":
        "A record is unsigned, edited, or signed by someone who may not approve it.",
        "Delete it. `preclear sync` approves the image again if a source uses it.";
    ApprovalStale "approval-stale":
        "An approval met other requirements than the policy has now, so it admits nothing.",
        "Run `preclear sync`, or `preclear approve --reverify` if you have no Target.";

    NoApprovals "no-approvals":
        "A policy admits only approved images, and has no approval.",
        "Run `preclear sync` or `preclear approve`.";
    CannotSign "cannot-sign":
        "Approvals must be signed off, and the key is missing, unusable or not an approver's.",
        "Pass `--signing-key` or `--keyless`, for a signer in `approvers`.";
    NeedsMigrating "needs-migrating":
        "A command would have to change a lock, which is only read.",
        "Run `preclear migrate`.";
    ConcurrentRun "concurrent-run":
        "Something else changed the same files or the same cluster during this run, or another run could not be kept out.",
        "Run the command again, one run at a time.";

    // Sources.
    Unrendered "unrendered":
        "The input is a kustomization or a chart, which must be built before its images are known.",
        "Name it in a Target and run `preclear sync`, or pass what it renders.";
    RenderFailed "render-failed":
        "kustomize, helm, helmfile or a template could not render a source.",
        "Its own message is quoted. Mend the source.";
    NotRendered "not-rendered":
        "Part of a source cannot be rendered here, or has a field that Preclear does not know.",
        "Add what it deploys to the Target's `sources`, or list its images in an `images` source. Then `accept` the finding.";
    EncryptedValue "encrypted-value":
        "An image may depend on values that are encrypted, or that are not in the sources.",
        "Keep the values that choose images in plain text, in the sources, or `accept` the finding.";
    VersionRange "version-range":
        "A chart's version is a range, so the cluster may install another one than was checked.",
        "Write one exact version.";
    ApplicationSet "application-set":
        "An ApplicationSet needs clusters, parameters or a generator that only Argo CD has.",
        "Describe the clusters in `argoClusters`. For another generator, add what it deploys to `sources` and `accept` the finding.";
    UnsetVariable "unset-variable":
        "An image depends on a variable whose value is not in the sources.",
        "Give it a value there, or keep variables out of images.";
    HiddenImage "hidden-image":
        "An object holds an image in a place that Preclear does not look at.",
        "Paste the `imagePaths` entry that is printed, or silence it.";
    InjectedImage "injected-image":
        "A label, an annotation or a setting asks a webhook to add a container, whose image no manifest shows.",
        "List the image that the injector adds in an `images` source, then `accept` the finding.";
    CannotPin "cannot-pin":
        "An image has no approved digest to be pinned to.",
        "Approve it, or leave it out with `--skip`.";
    NoPlaceToPin "no-place-to-pin":
        "No value or field takes an image's digest without changing something else.",
        "Use one of the alternatives that are named, such as `admit: approved-tag`.";
    OutOfDate "out-of-date":
        "Generated files, pins or approvals are behind their sources.",
        "Run the command without `--check`, and commit the result.";

    // The cluster.
    ImagePolicy "image-policy":
        "An image breaks the image policy.",
        "Do what the refusal says.";
    LaterPodRefused "later-pod-refused":
        "An object is admitted, and a Pod made from an image in it would not be.",
        "Approve and pin that image too.";
    ImageUnchecked "image-unchecked":
        "A workload names no image, or one that is filled in at run time.",
        "Make sure that the Pod gets an approved digest.";
    NamespaceAssumed "namespace-assumed":
        "A namespace's labels are unknown, so a policy is assumed to cover it.",
        "Add its Namespace object to the input.";
    Explanation "explanation":
        "Which rule, exception or approval decided an image.",
        "Nothing: it is what `--explain` asked for.";
    OutputLimit "output-limit":
        "An admission object is near or past a limit of the API server.",
        "For its size, lower `retention` or raise `shards`. For its cost, start each pattern with a registry.";
    MutationClash "mutation-clash":
        "Two policies would pin one image differently in the cluster.",
        "Approve the tag under both, or give both the same exception.";
    IncompleteDump "incomplete-dump":
        "A dump of a cluster lacks some kinds, so part of the cluster was not judged.",
        "Use `--live`, or dump every kind that is named.";
    ApprovalsFrozen "approvals-frozen":
        "The approvals cannot be trusted, so an emergency change kept those of the compiled output.",
        "Mend the records after the incident, and compile again.";
    RevocationIncomplete "revocation-incomplete":
        "A revocation may not reach every compiled folder, or every image that came from its digest.",
        "Name the folder with `-o`, or revoke the digests that are named too.";
    RevocationLifted "revocation-lifted":
        "A revocation would be lost: the cluster or Git's history has it, and these files do not.",
        "Take the newest commit, or put the entry back. To end a revocation, give its entry `lifted`.";
    WorkloadStranded "workload-stranded":
        "Applying this folder would refuse the replacement Pods of a workload that is running.",
        "Apply the newest output, or approve the image. If it is meant, pass `--allow-refusals`.";
    ClockSkew "clock-skew":
        "This machine's clock differs from the cluster's, by which exceptions end.",
        "Set the clock, and check the end of each exception that was made with it.";
    NotInForce "not-in-force":
        "The policy was applied, and the API server has not been seen to enforce it.",
        "Run `preclear apply` again.";
    SwitchedToWarn "switched-to-warn":
        "A policy was switched to warn by hand, and `apply` has left it so.",
        "Run `preclear apply --enforce` when the incident is over.";

    // Testing and importing.
    InvalidCases "invalid-cases":
        "An ImagePolicyTest is missing, or has an error.",
        "Correct the line that is named.";
    CaseFailed "case-failed":
        "A case got another verdict or message than it expects.",
        "Correct the policy or the case.";
    NotTested "not-tested":
        "No case reaches a rule, or some cases or keys were left out of the run.",
        "Add a case, or pass the policy that the cases name.";
    InvalidImport "invalid-import":
        "The input of `import` cannot be read, or holds no image policy.",
        "Export the policies as the guide to migrating shows.";
    ImportNote "import-note":
        "An imported policy differs from its source.",
        "Read the note, which is also a comment in the policy.";
    Internal "internal":
        "Preclear has a bug.",
        "Report it, with the policy that shows it.";
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl serde::Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
