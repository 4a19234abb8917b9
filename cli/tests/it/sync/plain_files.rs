//! Plain files with many workloads, which are judged on several threads.

use super::{Repo, deployment};

#[test]
fn thousands_of_workloads_are_all_pinned_and_reported_in_their_order() {
    let repo = Repo::new("");
    let digest = repo.publish("web", "v1");
    let names: Vec<_> = (0..2_100).map(|number| format!("app-{number}")).collect();
    let file = |image: &str| {
        let each: Vec<_> = names.iter().map(|name| deployment(name, image)).collect();
        each.join("---\n")
    };
    repo.write("apps/all/app.yaml", file("r.test/web:v1"));
    repo.sync().exits(0).says("2100 admitted");
    let pinned = file(&format!("r.test/web:v1@{digest}"));
    assert!(repo.deployed("all") == pinned);

    let stranger = deployment("last", "other.test/web:v1");
    repo.write("apps/all/app.yaml", format!("{pinned}---\n{stranger}"));
    let report = repo.run("check apps --format json").exits(1).json();
    let (last, others) = report["results"].as_array().unwrap().split_last().unwrap();
    let reported = others.iter().map(|result| result["name"].as_str().unwrap());
    assert!(reported.eq(&names));
    assert!(last["messages"].to_string().contains("matches no rule"));
}
