//! The fields in the `spec` of Argo CD's objects, as of August 2026.

use crate::fields::Fields;

pub(super) const APPLICATION: Fields = Fields(&[
    (
        "",
        "source sources sourceHydrator destination project syncPolicy ignoreDifferences info revisionHistoryLimit",
    ),
    ("destination", "server namespace name"),
    ("sourceHydrator", "drySource syncSource hydrateTo"),
    (
        "syncPolicy",
        "automated syncOptions retry managedNamespaceMetadata",
    ),
]);

pub(super) const SOURCE: Fields = Fields(&[
    (
        "",
        "repoURL path targetRevision helm kustomize directory plugin chart ref name",
    ),
    (
        "helm",
        "valueFiles parameters releaseName values fileParameters version passCredentials \
         ignoreMissingValueFiles skipCrds valuesObject namespace kubeVersion apiVersions \
         skipTests skipSchemaValidation",
    ),
    ("helm.parameters", "name value forceString"),
    ("helm.fileParameters", "name path"),
    (
        "kustomize",
        "namePrefix nameSuffix images commonLabels version commonAnnotations forceCommonLabels \
         forceCommonAnnotations namespace commonAnnotationsEnvsubst replicas patches components \
         ignoreMissingComponents labelWithoutSelector kubeVersion apiVersions labelIncludeTemplates",
    ),
    (
        "directory",
        "recurse jsonnet exclude include disableExtensionFilter",
    ),
]);

pub(super) const APPLICATION_SET: Fields = Fields(&[
    (
        "",
        "goTemplate generators template syncPolicy strategy preservedFields goTemplateOptions \
         applyNestedSelectors ignoreApplicationDifferences templatePatch",
    ),
    ("template", "metadata spec"),
]);
