//! `seeds TARGET CHECKOUT` fills the folder TARGET with first inputs, from the project's own YAML.

use std::path::Path;

fn yaml_under(folder: &Path, found: &mut Vec<String>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            yaml_under(&path, found);
        } else if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            found.push(std::fs::read_to_string(path).unwrap());
        }
    }
}

fn main() {
    let [_, target, checkout] = &Vec::from_iter(std::env::args())[..] else {
        panic!("usage: seeds TARGET CHECKOUT");
    };
    let mut files = Vec::new();
    for folder in ["policies", "examples"] {
        yaml_under(&Path::new(checkout).join(folder), &mut files);
    }
    let words = files
        .iter()
        .flat_map(|text| text.split([' ', '\n', '"', '\'', ',', '[', ']', '}']));
    let names = words.filter(|word| word.contains('/'));
    let seeds: Vec<String> = match target.as_str() {
        "reference" => names.map(Into::into).collect(),
        "pattern" => names
            .map(|name| {
                format!(
                    "{name}\n{}\n{}",
                    name.replace("**", "*"),
                    name.replace('*', "a")
                )
            })
            .collect(),
        "path" => {
            let paths = [
                "spec.containers[*].image",
                "spec.rules[*].images[*]",
                "metadata.*",
            ];
            let with_file = |(text, path)| format!("{path}\n{text}");
            files
                .iter()
                .zip(paths.iter().cycle())
                .map(with_file)
                .collect()
        }
        _ => files.clone(),
    };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(format!("{target}/{number}"), seed).unwrap();
    }
}
