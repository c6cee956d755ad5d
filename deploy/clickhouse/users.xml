<!--
For /etc/clickhouse-server/users.d/ on every server. Nothing of syclscope's needs the user `default`.

Put in each password's hash, from `printf %s PASSWORD | sha256sum`: ClickHouse refuses the file until you have.
Narrow `networks` to the addresses that each user comes from.
-->
<yandex>
    <profiles>
        <syclscope_reader><readonly>1</readonly></syclscope_reader>
    </profiles>
    <users>
        <!-- The servers, when they pass rows and questions to each other. -->
        <syclscope_shard>
            <password_sha256_hex>SHARD_HASH</password_sha256_hex>
            <networks><ip>::/0</ip></networks>
            <profile>default</profile>
            <quota>default</quota>
            <allow_databases><database>syclscope</database></allow_databases>
        </syclscope_shard>
        <!-- The collectors. -->
        <syclscope_collector>
            <password_sha256_hex>COLLECTOR_HASH</password_sha256_hex>
            <networks><ip>::/0</ip></networks>
            <profile>default</profile>
            <quota>default</quota>
            <allow_databases><database>syclscope</database></allow_databases>
        </syclscope_collector>
        <!-- `syclscope fleet`. -->
        <syclscope_reader>
            <password_sha256_hex>READER_HASH</password_sha256_hex>
            <networks><ip>::/0</ip></networks>
            <profile>syclscope_reader</profile>
            <quota>default</quota>
            <allow_databases><database>syclscope</database></allow_databases>
        </syclscope_reader>
    </users>
</yandex>
