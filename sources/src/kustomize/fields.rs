//! The fields of a kustomization, as of kustomize 5.8.

use crate::fields::Fields;

const IMAGE: &str = "name newName newTag tagSuffix digest";
const PATCH: &str = "path patch target options";
const GENERATOR: &str = "name namespace behavior literals files envs env options type";

/// kustomize honours most of these itself. They are listed since it is given only the files that
/// we know a field to name.
pub(super) const KUSTOMIZATION: Fields = Fields(&[
    (
        "",
        "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels \
         commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags \
         replacements replicas vars sortOptions resources components crds bases \
         configMapGenerator secretGenerator helmGlobals helmCharts generatorOptions \
         configurations generators transformers validators buildMetadata",
    ),
    ("images", IMAGE),
    ("imageTags", IMAGE),
    ("patches", PATCH),
    ("patchesJson6902", PATCH),
    ("replacements", "path source sourceValue targets"),
    ("configMapGenerator", GENERATOR),
    ("secretGenerator", GENERATOR),
    ("openapi", "path version"),
    ("helmGlobals", "chartHome configHome"),
    (
        "helmCharts",
        "name version repo releaseName namespace additionalValuesFiles valuesFile valuesInline \
         valuesMerge includeCRDs skipHooks skipTests apiVersions kubeVersion debug devel",
    ),
]);
