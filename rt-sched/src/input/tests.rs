use std::io::Write;

use super::*;

type Job = (String, f64, u64, u64);

fn jobs(bytes: &[u8]) -> Result<Vec<Job>, Error> {
    let text = Pieces::new(bytes, Limit::SMALL)?.rest_after(String::new(), Limit::SMALL)?;
    let table = Table::parse("jobs.csv", &text, &["name", "cpu", "memory"])?;
    let (name, cpu) = (table.require(&["name"])?, table.require(&["cpu", "cores"])?);
    let (memory, time) = (table.require(&["memory"])?, table.require(&["run_time", "hours"])?);
    let job = |row: Row| {
        let (mib, seconds) = (row.size(memory)?.get() >> 20, row.time(time)?.as_secs());
        Ok((row.text(name).to_owned(), row.cores(cpu)?.get(), mib, seconds))
    };
    table.rows().map(job).collect()
}

const CLEAN: &str = "name,cpu,memory,run_time\na,1.5,2GiB,90min\nb,4,512MiB,1d\n";

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = [("a".to_owned(), 1.5, 2048, 5400), ("b".to_owned(), 4.0, 512, 86400)];
    let forms = [
        CLEAN,
        &CLEAN.replace('\n', "\r\n"),
        &CLEAN.replace('\n', "\r"),
        &CLEAN.replace(',', "\t"),
        "| name | cpu | MemoryMiB | run time |\n|---|--:|---|---|\n| a | 1.5 | 2048 | 90min |\n| b | 4 | 512 | 1d |",
        "name,cpu,memoryInGiB,run_time\na,1.5 vCPU(s),\"2,048 MiB\",90min\nb,4,0.5,1d",
        &CLEAN.replace(',', " , ").replace('\n', ",\n,,,\n \n"),
        &format!("\u{feff}Jobs, by size, in May, all of them, sorted\n\n```csv\n{CLEAN}# End\n```"),
        "sep=;\nName;CORES;Memory (GiB);Hours\na;1,5;2;1,5\nb;4;0,5;24\n",
        "name;cpu;memory （KiB）;run time\na;1,5;2.097.152;5 400,0s\nb;4;524\u{a0}288;86'400s",
        "name;cpu;memory (KiB);run time\na;1.5;2,097,152;5,400.0s\nb;4;524,288.00;1d",
        "Run time,memory_mib,cpu,name\n01:30:00,2.048e3,150%,a\n1-00:00:00,512,4 cores,\"b\"",
    ];
    for form in forms {
        assert_eq!(jobs(form.as_bytes()).as_deref(), Ok(&expected[..]), "{form}");
    }
    let wide = format!("\u{feff}{CLEAN}");
    let utf16: Vec<u8> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(jobs(&utf16).unwrap(), expected);
}

#[test]
fn a_bad_table_is_refused_with_its_line_and_cause() {
    let cases = [
        ("\r\n\r\nc,x,1G,1s", 6, "in column `cpu`, `x` is not a number"),
        ("c,-1,1G,1s", 4, "is negative"),
        ("c,,1G,1s", 4, "the cell is empty"),
        ("c,1,1,1s", 4, "`1` has no unit"),
        ("c,\"1,234\",1G,1s", 4, "could have decimals or thousands"),
        ("c,1,1G,1 5h", 4, "`1 5h` is not a number"),
        ("c,1,5,1G,1s", 4, "more cells than the header's 4"),
        ("c,1,1G,\"1s\nd,1,1G,1s", 4, "never closed"),
        ("Total,5.5,3G,2d", 4, "a row of totals"),
        ("c,\u{1b}[2J,1G,1s", 4, "`\\u{1b}[2J`"),
    ];
    for (row, line, cause) in cases {
        let error = jobs(format!("{CLEAN}{row}").as_bytes()).unwrap_err();
        assert!(error.line() == Some(line) && error.cause().contains(cause), "{error}");
    }
    let cause = |text: &str| jobs(text.as_bytes()).unwrap_err().cause().to_owned();
    assert_eq!(cause(" \n"), "the file is empty");
    assert_eq!(cause("1,2\n3,4"), "no row names the columns");
    assert_eq!(cause("name,CPU,cpu"), "two columns are called `cpu`");
    assert_eq!(cause("name,gpu"), "there is no column `cpu` among `name`, `gpu`");
}

#[test]
fn gzip_is_unpacked_and_checked_and_measured() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jobs.csv.gz");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let bytes = gzip.finish().unwrap();
    std::fs::write(&path, &bytes).unwrap();
    assert_eq!(read_text(&path, Limit::SMALL).unwrap(), CLEAN);
    std::fs::write(&path, &bytes[..bytes.len() - 3]).unwrap();
    assert!(read_text(&path, Limit::SMALL).unwrap_err().remedy().contains("cut short"));
    std::fs::write(&path, &bytes).unwrap();
    let measure = |bytes, lines| {
        let limit = Limit { bytes: rt_core::Bytes::new(bytes), lines };
        assert_eq!(limit.check_file(&path).is_ok(), read_text(&path, limit).is_ok());
        limit.check_file(&path).map_err(|error| error.cause().to_owned())
    };
    assert_eq!(measure(CLEAN.len() as u64, 3), Ok(()));
    assert_eq!(measure(10, 3).unwrap_err(), "it holds more than 10 B");
    assert_eq!(measure(1000, 2).unwrap_err(), "it holds more than 2 lines");
}

#[test]
fn a_format_that_is_not_read_is_named() {
    let cases: [(&[u8], _); 7] = [
        (b"BZh91AY&SY", "bzip2"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
        (b"PK\x03\x04\x14", "a workbook"),
        (b"%PDF-1.7", "PDF"),
        (b"n\0a\0m\0e\0", "zero bytes"),
        (b"[\n {\"name\": 1, \"cpu\": 2}]", "JSON"),
        (b"<!DOCTYPE html>", "web page"),
    ];
    for (bytes, name) in cases {
        let error = jobs(bytes).unwrap_err();
        assert!(error.cause().contains(name), "{error}");
    }
}

#[test]
fn a_line_may_end_across_two_pieces() {
    let text = format!("{}\r\nb\r", "a".repeat((256 << 10) - 1));
    let pieces = Pieces::new(text.as_bytes(), Limit::SMALL).unwrap();
    let read = pieces.rest_after(String::new(), Limit::SMALL).unwrap();
    assert!(read == text.replace("\r\n", "\n").replace('\r', "\n"));
}

/// The amount of the price in `cell`, the hours that it is for, and whether it is for a core.
fn price(title: &str, cell: &str) -> Result<(f64, Option<f64>, bool), Error> {
    let table = Table::parse("list.csv", &format!("name;{title}\na;{cell}"), &["name"])?;
    let prices = table.prices(|_| true)?.ok_or_else(|| table.lacks(&["price"]))?;
    let price = prices.read(table.rows().next().unwrap())?;
    Ok((price.amount, price.hours, price.each == Some(Each::Core)))
}

#[test]
fn the_unit_of_a_price_is_understood_or_refused() {
    let cases = [
        ("price", "$2", None, false),
        ("Price (USD)", "2", None, false),
        ("price ($/month)", "2", Some(730.0), false),
        ("MONTHLY_COST", "2,00 €", Some(730.0), false),
        ("price per core-hour", "2", Some(1.0), true),
        ("Cost/vCPU/day", "US$2", Some(24.0), true),
        ("$/hr", "2", Some(1.0), false),
        ("price [cents per hour]", "200", Some(1.0), false),
        ("price per 3 years", "2", Some(26_280.0), false),
        ("On Demand", "$2.0000 weekly", Some(168.0), false),
        ("PricePerUnit;Unit", "2;1 Hour", Some(1.0), false),
        ("Spot price;Monthly;Linux On Demand cost;GPU price", "1;9;2;3", None, false),
    ];
    for (title, cell, hours, is_of_core) in cases {
        assert_eq!(price(title, cell), Ok((2.0, hours, is_of_core)), "{title}");
    }
    let refusals = [
        ("price per GB-month", "2", "`gb` is no known unit"),
        ("price (k$)", "2", "`k` is no known unit"),
        ("price (1 yr)", "2", "`1` is no known unit"),
        ("price", "2 a fortnight", "`fortnight`, which is no known unit"),
        ("price", "-$2", "is not a number"),
        ("unit price;unit", "2;Quantity", "`quantity`"),
        ("price (USD);price (EUR)", "2;2", "could be the price"),
        ("storage price", "2", "no column `price`"),
    ];
    for (title, cell, cause) in refusals {
        let error = price(title, cell).unwrap_err();
        assert!(error.cause().contains(cause), "{error}");
    }
}

#[test]
fn a_folder_of_traces_is_read_in_the_order_of_names() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("b", "50 25\r\n\r\n100 200\r\n");
    write("a", "25\n");
    write("README.md", "Two traces.");
    let traces = read_usage(folder.path()).unwrap();
    assert_eq!((&traces[0].cpu[..], traces[0].memory.len()), (&[0.25][..], 0));
    assert_eq!((&traces[1].cpu[..], &traces[1].memory[..]), (&[0.5, 1.0][..], &[0.25, 2.0][..]));
    write("c", "1 2\n3\n");
    assert!(read_usage(folder.path()).unwrap_err().to_string().contains("/c:2: some lines"));
}

#[test]
fn the_planetlab_archive_holds_a_day_of_each_machine() {
    let Some(path) = real_input("planetlab-20110303.tar.xz") else { return };
    let traces = read_usage(&path).unwrap();
    assert_eq!(traces.len(), 1052);
    assert!(traces.iter().all(|trace| trace.cpu.len() == 288 && trace.memory.is_empty()));
}
