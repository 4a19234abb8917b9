//! Keys that are not in the policy itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::NoteKind::{Info, Unsupported};
use super::kyverno::{ENFORCE, PODS, policy};
use super::{POD, expand, imported};

fn signed_by(keys: &str) -> String {
    let context = "context: [{name: keys, configMap: {name: keys, namespace: ops}}]";
    let entry =
        format!("{{imageReferences: ['*'], attestors: [{{entries: [{{keys: {{{keys}}}}}]}}]}}");
    policy(
        ENFORCE,
        &format!("{PODS}, {context}, verifyImages: [{entry}]"),
    )
}

/// As `cosign generate-key-pair k8s://…` makes it, with the key A.
fn secret(namespace: &str, more: &str) -> String {
    let public = STANDARD.encode(expand("KEY_A").replace(r"\n", "\n"));
    format!(
        "\n---\n{{apiVersion: v1, kind: Secret, metadata: {{name: k, namespace: {namespace}}}, data: {{cosign.pub: {public}, {more}}}}}"
    )
}

#[test]
fn a_key_is_read_from_the_secret_that_is_named_and_nothing_else_is() {
    for keys in [
        "secret: {name: k, namespace: ops}",
        "publicKeys: 'k8s://ops/k'",
    ] {
        let import = imported(&(signed_by(keys) + &secret("ops", "cosign.password: aHVudGVyMg==")));
        import
            .admits(POD.with("A"), "nginx@D")
            .denies(POD.with("B"), "nginx@D")
            .notes(Info, "Secret `k`");
        let printed = format!("{} {:?}", import.yaml, import.notes);
        assert!(!printed.contains("aHVudGVyMg") && !printed.contains("hunter2"));

        for others in [secret("shop", ""), secret("ops", "") + &secret("ops", "")] {
            imported(&(signed_by(keys) + &others))
                .notes(Unsupported, "Secret")
                .denies(POD.with("A"), "nginx@D");
        }
    }
}

#[test]
fn policy_controller_reads_a_secret_with_one_entry_in_its_own_namespace() {
    let policy =
        "{apiVersion: policy.sigstore.dev/v1beta1, kind: ClusterImagePolicy, metadata: {name: p},
        spec: {images: [{glob: '**'}], authorities: [{key: {secretRef: {name: k}}}]}}";
    let opted_in = super::Pod {
        namespace_labels: "policy.sigstore.dev/include=true",
        ..POD
    };
    imported(&(policy.to_owned() + &secret("cosign-system", "")))
        .admits(opted_in.with("A"), "nginx@D")
        .denies(opted_in.with("B"), "nginx@D");
    for other in [secret("shop", ""), secret("cosign-system", "b: Yg==")] {
        imported(&(policy.to_owned() + &other)).notes(Unsupported, "Secret");
    }
}

#[test]
fn a_key_is_read_from_a_config_map() {
    let config_map = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: keys, namespace: ops}, data: {ci: \"KEY_B\"}}";
    imported(&(signed_by("publicKeys: '{{ keys.data.ci }}'") + config_map))
        .admits(POD.with("B"), "nginx@D")
        .denies(POD.with("A"), "nginx@D");
    imported(&(signed_by("publicKeys: '{{ keys.data.other }}'") + config_map))
        .notes(Unsupported, "variable");
}
