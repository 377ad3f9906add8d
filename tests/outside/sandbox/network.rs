//! A rerun's requests and connections, judged at the server.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::support::Sandbox;
use crate::support::agents::program;
use crate::tui::driver::Tui;

/// Its answers count the refunds so far.
fn shop() -> Mock {
    let refunds = AtomicUsize::new(0);
    Mock::new(move |seen| {
        let is_refund = seen.http.line.starts_with("POST");
        let body = format!(
            "{}{}",
            if is_refund { "re_" } else { "refunds-" },
            refunds.fetch_add(is_refund.into(), SeqCst)
        );
        let response = format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        Answer::Raw(Box::new(move |stream| drop(stream.write_all(response.as_bytes()))))
    })
}

fn look(shop: &Mock, path: &str) -> (&'static str, Value) {
    ("http", json!({"method": "GET", "url": format!("{}/{path}", shop.url)}))
}

fn refund(shop: &Mock) -> (&'static str, Value) {
    (
        "refund",
        json!({"method": "POST", "url": format!("{}/refunds", shop.url), "body": "order=<last>"}),
    )
}

fn asked(shop: &Mock) -> Vec<String> {
    shop.take()
        .iter()
        .map(|seen| format!("{} {}", seen.http.target(), seen.http.text()).trim().into())
        .collect()
}

fn address(mock: &Mock) -> &str {
    mock.url.split('/').nth(2).unwrap()
}

/// Steps 3 and 7 look at the shop, and step 5 refunds what step 3 found.
fn story(shop: &Mock) -> Mock {
    model(vec![look(shop, "orders"), refund(shop), look(shop, "balance")])
}

#[test]
fn one_refund_after_every_kind_of_rerun() {
    for settings in [&[][..], &["HOOKED=1"]] {
        under_both_walls(|machine| {
            let shop = shop();
            machine.record(&story(&shop), settings);
            assert_eq!(asked(&shop), ["/v1/orders", "/v1/refunds order=refunds-0", "/v1/balance"]);
            machine.each_rerun(2, |line| assert_eq!(asked(&shop), [""; 0], "{line}"));
        });
    }
}

#[test]
fn a_request_lies_under_its_step_and_can_be_searched_and_edited() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let model = story(&shop);
    machine.record(&model, &["HOOKED=1"]);
    assert_eq!(machine.json("steps run.retake").len(), 8);
    let request = &machine.json("show run.retake 5")[0]["requests"][0];
    assert_eq!(
        (&request["body"], &request["response"]),
        (&json!("order=refunds-0"), &json!("re_0"))
    );
    machine.sh(
        "cd ../home; mkdir -p workspaces/default/traces; cp ../work/run.retake workspaces/*/traces",
    );
    for search in ["search request:re_0 run.retake", "search request:re_0"] {
        assert_eq!(machine.json(search)[0]["step"], 5, "{search}");
    }
    shop.take();

    machine.retake("fork run.retake 5 -y --response 2=x").expect(2).says("made 1 request");
    machine.retake("fork run.retake 5 -y --response 1=declined").expect(0);
    assert_eq!(model.take().pop().unwrap().said("tool"), ["refunds-0", "declined", "refunds-1"]);
    machine.retake("replay run.retake --branch fork-1 -y --strict --tool '*=run'").expect(0);
    machine.retake("redact run.retake -o copy.retake --branch fork-1").expect(0);
    assert_eq!(machine.json("show copy.retake 5")[0]["requests"][0]["response"], "declined");
    assert_eq!(asked(&shop), [""; 0]);
}

#[test]
fn a_new_write_is_held_until_it_is_allowed_and_reads_then_go_live() {
    under_both_walls(|machine| {
        let shop = shop();
        let model = story(&shop);
        machine.record(&model, &[]);
        shop.take();
        let (fork, allow) =
            ("fork run.retake 3 -y --result other", format!("--allow {}", address(&shop)));
        machine.retake(fork).expect(1).says(&allow).says("POST");
        machine.retake(&format!("{fork} --allow 127.0.0.1:1")).expect(1);
        machine
            .retake("trials run.retake 3 -y -n 2 --result other --expect contains:Done")
            .expect(1);
        assert_eq!(asked(&shop), [""; 0]);
        assert_eq!(
            machine.json("show run.retake 5 --branch fork-1")[0]["requests"][0]["labels"],
            json!(["held"])
        );

        machine
            .retake(&format!("{fork} {allow}"))
            .expect(0)
            .says("1 replayed, 1 read live, 1 really sent");
        assert_eq!(asked(&shop), ["/v1/refunds order=other", "/v1/balance"]);
        assert_eq!(model.take().pop().unwrap().said("tool"), ["other", "re_1", "refunds-2"]);
    });
}

#[test]
fn a_policy_gives_a_new_call_its_result_or_makes_the_tool_real() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let model = story(&shop);
    machine.record(&model, &["HOOKED=1"]);
    shop.take();
    machine.retake("fork run.retake 3 -y --result other --tool refund=return:pretended").expect(0);
    assert_eq!((model.take().pop().unwrap().said("tool")[1], asked(&shop)), ("pretended", vec![]));
    machine.retake("replay run.retake -y --tool refund=run").expect(0);
    assert_eq!(asked(&shop), [""; 0]);
    machine
        .retake("replay run.retake -y --tool refund=live")
        .expect(0)
        .says("what it sends is real");
    assert_eq!(asked(&shop), ["/v1/refunds order=refunds-0"]);
}

#[test]
fn before_the_fork_point_a_new_read_is_reported_and_a_changed_write_diverges() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let url = &shop.url;
    let curl = format!(
        "LOOK=curl -so /dev/null {url}/$(cat path.txt); curl -so /dev/null -d @body.txt {url}/refunds"
    );
    machine.sh("echo one > path.txt; echo order=1 > body.txt");
    machine.record(&model(vec![]), &[&curl]);
    shop.take();
    machine.sh("echo two > path.txt");
    machine.retake("replay run.retake -y --strict").expect(1).says("/v1/two");
    machine.retake("replay run.retake -y").expect(0).says("1 read live");
    assert_eq!(asked(&shop), ["/v1/two"]);
    machine.sh("echo one > path.txt; echo order=2 > body.txt");
    machine
        .retake("replay run.retake -y --allow 127.0.0.1")
        .expect(1)
        .says("order=1")
        .says("order=2");
    assert_eq!(asked(&shop), [""; 0]);
}

#[test]
fn a_client_that_goes_round_the_proxy_is_stopped_and_named() {
    under_both_walls(|machine| {
        let (tcp, path) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), machine.sandbox.path("../db.sock"));
        let unix = UnixListener::bind(&path).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
        let addresses = [
            tcp.local_addr().unwrap().to_string(),
            path.canonicalize().unwrap().display().to_string(),
        ];
        let rows = Arc::new(AtomicUsize::new(0));
        let (by_tcp, by_unix) = (rows.clone(), rows.clone());
        std::thread::spawn(move || {
            tcp.incoming().for_each(|_open| _ = by_tcp.fetch_add(1, SeqCst))
        });
        std::thread::spawn(move || {
            unix.incoming().for_each(|_open| _ = by_unix.fetch_add(1, SeqCst))
        });
        machine.record(
            &model(addresses.iter().map(|it| ("insert", json!({"address": it}))).collect()),
            &[],
        );
        assert_eq!(rows.swap(0, SeqCst), 2);

        let mut line = String::from("replay run.retake -y");
        for (allowed, address) in addresses.iter().enumerate() {
            machine
                .retake(&line)
                .expect(1)
                .says("a connection by outside-")
                .says(&format!("--allow {address}"));
            assert_eq!(rows.swap(0, SeqCst), allowed);
            line += &format!(" --allow {address}");
        }
        machine.retake(&line).expect(0).says("2 really sent");
        assert_eq!(rows.load(SeqCst), 2);
    });
}

fn recorded_for_terminal(shop: &Mock, model: &Mock) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.record(TRACE, model, &program("sandbox::agent::worker", &[]));
    shop.take();
    sandbox
}

#[test]
fn in_the_tui_a_held_write_is_answered_stopped_or_sent() {
    let shop = shop();
    let sandbox = recorded_for_terminal(&shop, &story(&shop));
    let fork = || {
        let mut tui = Tui::start(&sandbox, &[TRACE, "--step", "3"]);
        tui.sees("request 1").sees("/v1/orders → 200").press("e").type_text("7").press("ctrl-s");
        tui.sees("are held").sees("Enter run it").press("enter");
        tui.sees("Held: a write").sees("order=refunds-07").sees("at step 5").sees("re_0");
        tui
    };
    fork()
        .press("n")
        .sees("The response to POST")
        .type_text("9")
        .press("ctrl-s")
        .sees("1 held and answered")
        .sees("re_09");
    fork().press("x").sees("was stopped");
    assert_eq!(asked(&shop), [""; 0]);
    fork().press("s").sees("1 really sent");
    assert_eq!(asked(&shop), ["/v1/refunds order=refunds-07", "/v1/balance"]);
}

#[test]
fn at_a_terminal_the_command_line_asks_too() {
    let shop = shop();
    let sandbox = recorded_for_terminal(&shop, &story(&shop));
    let fork = || Tui::sized(&sandbox, &["fork", TRACE, "3", "-y", "--result", "other"], 160, 60);
    fork().sees("[s]end it").send("n\r").sees("body [").send("made up\r").sees("| made up |");
    assert_eq!(asked(&shop), [""; 0]);
    fork().sees("[s]end it").send("a\r").sees("| re_1 |");
    assert_eq!(asked(&shop), ["/v1/refunds order=other", "/v1/balance"]);
}

#[test]
fn a_replay_that_leaves_a_recorded_write_out_has_diverged() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    machine.sh("touch refunds");
    machine.record(
        &model(vec![]),
        &[&format!("LOOK=[ -e refunds ] && curl -so /dev/null -d x {}/refunds", shop.url)],
    );
    machine.sh("rm refunds");
    machine.retake("replay run.retake -y").expect(1).says("POST /v1/refunds");
}

#[test]
fn a_time_limit_a_closed_port_and_a_range_are_what_they_were() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (slow, url) = (silent.local_addr().unwrap(), &shop.url);
    let script = format!(
        "curl -sm 0.3 http://{slow}/; echo $?; curl -sp http://127.0.0.1:1/; echo $?; curl -sr $(cat range) {url}/a"
    );
    machine.sh("echo 0-2 > range");
    let model = model(vec![sh(&script)]);
    assert!(machine.record(&model, &[]).text().contains("28\n56\n"));
    machine.retake("replay run.retake -y --strict").expect(0);
    machine.sh("echo 8-9 > range");
    machine.retake("replay run.retake -y --strict").expect(1).says("bytes=8-9");
}

#[test]
fn a_request_with_another_header_does_not_get_the_recorded_response() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let volatile = "-H Idempotency-Key:$$ -H X-Request-Id:$$ -A agent/$$";
    let script = format!("curl -s {volatile} -H X-Tenant:$(cat tenant) {}/balance", shop.url);
    machine.sh("echo acme > tenant");
    let model = model(vec![sh(&script)]);
    machine.record(&model, &[]);
    shop.take();
    machine.retake("eval add run.retake 2 -y --expect contains:Done").expect(0);
    machine.retake("eval run -y").expect(0);
    assert!(shop.take().is_empty());

    machine.sh("echo globex > tenant");
    let failed = machine.retake("eval run -y").expect(1).text();
    assert!(failed.contains(r#"url/headers/x-tenant: recorded "acme", now "globex""#), "{failed}");
    machine.retake("replay run.retake -y --strict --ignore url/headers/x-tenant").expect(0);
    assert!(shop.take().is_empty());
    machine.retake("fork run.retake 2 -y --current tenant").expect(0);
    assert_eq!(asked(&shop), ["/v1/balance"]);
}

#[test]
fn a_case_learns_that_a_header_of_an_unknown_name_is_random() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let header = "X-Batch:$(cat /proc/sys/kernel/random/uuid)";
    machine.record(&model(vec![sh(&format!("curl -s -H {header} -d x {}/a", shop.url))]), &[]);
    machine.retake("eval add run.retake 2 -y --expect contains:Done").expect(0).says("noise rule");
    machine.retake("eval run -y").expect(0);
    assert_eq!(shop.take().len(), 1);
}

#[test]
fn a_refresh_token_is_used_again_only_where_the_server_left_it_valid() {
    for is_replaced in [true, false] {
        let login = Mock::new(move |_| {
            let token = if is_replaced { "new" } else { "old/1" };
            let body = json!({"access_token": "short-lived", "refresh_token": token}).to_string();
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n", body.len());
            Answer::Raw(Box::new(move |stream| {
                drop(write!(stream, "{head}connection: close\r\n\r\n{body}"))
            }))
        });
        let (url, body) =
            (format!("{}/token", login.url), "grant_type=refresh_token&refresh_token=old%2F1");
        let machine = Machine::new(Wall::Landlock);
        machine.record(
            &model(vec![("http", json!({"method": "POST", "url": url, "body": body}))]),
            &[],
        );
        assert_eq!(login.take().len(), 1);

        let (replay, allow) =
            (machine.retake("replay run.retake -y"), format!("--allow {}", address(&login)));
        if is_replaced {
            replay.expect(1).says("could end your saved sign-in").says(&allow);
            assert_eq!(login.take().len(), 0);
            machine.retake(&format!("replay run.retake -y {allow}")).expect(0);
        } else {
            replay.expect(0);
        }
        assert_eq!(login.take().len(), 1);
    }
}

#[test]
fn a_get_that_asks_for_a_change_is_a_write() {
    let (machine, shop) = (Machine::new(Wall::Landlock), shop());
    let model = model(vec![look(&shop, "orders"), look(&shop, "sendMessage?text=<last>")]);
    machine.record(&model, &[]);
    shop.take();
    machine.retake("replay run.retake -y").expect(0);
    let fork = "fork run.retake 3 -y --result other";
    machine.retake(fork).expect(1).says("sendMessage").says("--allow");
    assert_eq!(asked(&shop), [""; 0]);
    machine.retake(&format!("{fork} --allow {}", address(&shop))).expect(0);
    assert_eq!(asked(&shop), ["/v1/sendMessage?text=other"]);
}

#[test]
fn a_live_read_that_is_refused_for_a_replayed_token_is_no_fault_of_the_agent() {
    let token = "Zk3vQ8pLm2Xw9RtBq7Hn4Yc6";
    let shop = Mock::new(move |seen| {
        let target = seen.http.target();
        let (status, body) = match (target.contains("login"), target.contains(token)) {
            (true, _) => ("200 OK", format!(r#"{{"access_token": "{token}"}}"#)),
            (_, true) => ("200 OK", "shipped".into()),
            _ => ("401 Unauthorized", "no".into()),
        };
        let head =
            format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}", body.len());
        Answer::Raw(Box::new(move |stream| drop(write!(stream, "{head}\r\n\r\n{body}"))))
    });
    let url = &shop.url;
    let script = format!(
        "token=$(curl -s {url}/login | cut -d'\"' -f4); curl -gs \"{url}/orders/<last>?access_token=$token\""
    );
    let machine = Machine::new(Wall::Landlock);
    let model = model(vec![sh("echo 7"), sh(&script)]);
    machine.record(&model, &[]);
    machine.retake("fork run.retake 3 -y --result 8").expect(1).says("a replayed login");
    let trials =
        machine.retake("trials run.retake 3 -y -n 1 --result 8 --expect contains:shipped --json");
    assert_eq!(trials.expect(1).rows()[0]["errored"], 1);
}
