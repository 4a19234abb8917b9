//! Other projects' manifests, unchanged.

use std::fs;
use std::path::{Path, PathBuf};

use preclear_testkit::tools::shared_data;

use super::{APPROVE_ALL, approving_under, images_in, pinned};

const FLAG: &str = "--prometheus-config-reloader";

fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return vec![path.into()];
    };
    entries
        .flat_map(|entry| files(&entry.unwrap().path()))
        .collect()
}

/// Found without the code under test: these files keep each unpinned image at the end of a line.
fn image_on(line: &str) -> Option<&str> {
    let argument = line.split_once(&format!("{FLAG}=")).map(|(_, image)| image);
    images_in(line)
        .pop()
        .or(argument)
        .filter(|image| !image.contains('@'))
}

#[test]
fn public_manifests_pin_with_a_diff_of_image_lines_only() {
    let Some(folder) = shared_data("manifests") else {
        return;
    };
    let texts: Vec<_> = files(&folder)
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    let images: Vec<_> = texts
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(image_on)
        .collect();
    assert!(
        images
            .iter()
            .any(|image| image.contains("prometheus-config-reloader"))
    );

    let path = "spec.template.spec.containers[*].args";
    let declared = format!("imagePaths: [{{kind: Deployment, path: '{path}', argument: {FLAG}}}]");
    let project = approving_under(&format!("{APPROVE_ALL}\n{declared}"), &images);
    for (index, text) in texts.iter().enumerate() {
        project.write(&format!("k8s/{index}.yaml"), text);
    }
    project
        .run("pin k8s --write")
        .exits(0)
        .says(&format!("Pinned {} images", images.len()));
    for (index, text) in texts.iter().enumerate() {
        let pin = |line: &str| match image_on(line.trim_end()) {
            Some(image) => line.replace(image, &pinned(image)),
            None => line.into(),
        };
        let expected: String = text.split_inclusive('\n').map(pin).collect();
        assert_eq!(project.read(&format!("k8s/{index}.yaml")), expected);
    }
    project.run("pin k8s --check").exits(0);
}
