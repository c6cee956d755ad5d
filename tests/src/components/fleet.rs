use crate::Component;

/// ClickHouse 18.16, and the libraries of its that a minimal Debian 12 lacks.
pub const CLICKHOUSE: Component = Component::debian(
    "clickhouse",
    &[
        "clickhouse-server",
        "clickhouse-common",
        "libboost-filesystem1.74.0",
        "libboost-program-options1.74.0",
        "libcapnp-0.9.2",
        "libcctz2",
        "libcpuinfo0",
        "libdouble-conversion3",
        "libexpat1",
        "libfarmhash0",
        "libicu72",
        "libjemalloc2",
        "libltdl7",
        "libmariadb3",
        "libmetrohash1",
        "libodbc2",
        "libpcre3",
        "libpococrypto80",
        "libpocodata80",
        "libpocodataodbc80",
        "libpocofoundation80",
        "libpocojson80",
        "libpocomongodb80",
        "libpoconet80",
        "libpoconetssl80",
        "libpocoutil80",
        "libpocoxml80",
        "librdkafka1",
        "libre2-9",
        "libsasl2-2",
        "libssl3",
        "tzdata",
    ],
);

/// The current engine.
pub const CHDB: Component = Component::pip("chdb", &["chdb-core==26.12.0"]);

pub const ALL: &[Component] = &[CLICKHOUSE, CHDB];
