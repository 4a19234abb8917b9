//! The fields in the `spec` of Flux's objects, as its controllers had them in July 2026.

use crate::fields::Fields;

const METADATA: &str = "annotations labels";
const IMAGE: &str = "name newName newTag digest";
const REFERENCE: &str = "apiVersion kind name namespace";

pub(super) const KUSTOMIZATION: Fields = Fields(&[
    (
        "",
        "commonMetadata dependsOn decryption interval retryInterval kubeConfig path postBuild \
         prune deletionPolicy healthChecks namePrefix nameSuffix patches patchesStrategicMerge \
         patchesJson6902 images serviceAccountName sourceRef suspend targetNamespace timeout \
         force wait buildMetadata components ignoreMissingComponents healthCheckExprs ignore \
         validation",
    ),
    ("commonMetadata", METADATA),
    ("images", IMAGE),
    ("patches", "patch target"),
    ("postBuild", "substitute substituteFrom substituteStrategy"),
    ("postBuild.substituteFrom", "kind name optional"),
    ("sourceRef", REFERENCE),
]);

pub(super) const HELM_RELEASE: Fields = Fields(&[
    (
        "",
        "chart chartRef interval kubeConfig suspend releaseName targetNamespace storageNamespace \
         dependsOn timeout maxHistory serviceAccountName persistentClient driftDetection install \
         upgrade test rollback uninstall valuesFrom values commonMetadata postRenderers \
         postRenderStrategy waitStrategy healthCheckExprs",
    ),
    ("chart", "metadata spec"),
    ("chartRef", REFERENCE),
    ("commonMetadata", METADATA),
    (
        "install",
        "timeout strategy remediation disableTakeOwnership disableWait disableWaitForJobs \
         disableHooks disableOpenAPIValidation disableSchemaValidation replace skipCRDs crds \
         createNamespace serverSideApply",
    ),
    (
        "upgrade",
        "timeout strategy remediation disableTakeOwnership disableWait disableWaitForJobs \
         disableHooks disableOpenAPIValidation disableSchemaValidation force preserveValues \
         cleanupOnFail crds serverSideApply chartNameChangeStrategy",
    ),
    ("test", "enable timeout ignoreFailures filters"),
    ("postRenderers", "kustomize"),
    ("postRenderers.kustomize", "patches images"),
    ("postRenderers.kustomize.images", IMAGE),
    (
        "valuesFrom",
        "kind name valuesKey targetPath optional literal",
    ),
]);

pub(super) const HELM_CHART: Fields = Fields(&[
    (
        "",
        "chart version sourceRef interval reconcileStrategy valuesFiles ignoreMissingValuesFiles \
         suspend verify",
    ),
    ("sourceRef", REFERENCE),
]);

pub(super) const HELM_REPOSITORY: Fields = Fields(&[(
    "",
    "url secretRef certSecretRef passCredentials interval insecure timeout suspend accessFrom \
     type provider",
)]);

pub(super) const OCI_REPOSITORY: Fields = Fields(&[
    (
        "",
        "url ref layerSelector provider secretRef verify serviceAccountName certSecretRef \
         proxySecretRef interval timeout insecure suspend",
    ),
    ("ref", "digest semver semverFilter tag"),
]);

pub(super) const GIT_REPOSITORY: Fields = Fields(&[
    (
        "",
        "url secretRef provider serviceAccountName interval timeout ref verify proxySecretRef \
         ignore suspend recurseSubmodules include sparseCheckout gitImplementation accessFrom",
    ),
    ("ref", "branch tag semver name commit"),
    ("include", "repository fromPath toPath"),
]);

pub(super) const ARTIFACT_GENERATOR: Fields = Fields(&[
    ("", "commonMetadata sources pathPattern artifacts"),
    ("sources", "alias name namespace kind"),
    ("artifacts", "name revision originRevision copy"),
    ("artifacts.copy", "from to exclude strategy"),
]);

pub(super) const RESOURCE_SET: Fields = Fields(&[
    (
        "",
        "commonMetadata inputStrategy inputs inputsFrom resources resourcesTemplate steps \
         dependsOn serviceAccountName wait",
    ),
    ("commonMetadata", METADATA),
    ("inputStrategy", "name includeEmptyProviders"),
    ("steps", "name resources resourcesTemplate timeout"),
]);
