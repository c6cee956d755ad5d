<!--
For /etc/clickhouse-server/config.d/ on every server, readable by ClickHouse alone. It goes with users.xml beside it.

List each shard, also if there is only one, and give each the password of syclscope_shard. The servers need
tcp_port_secure, and a certificate for their names under openSSL/server.
-->
<yandex>
    <remote_servers>
        <syclscope>
            <shard>
                <replica>
                    <host>clickhouse-1.example.org</host>
                    <port>9440</port>
                    <secure>1</secure>
                    <user>syclscope_shard</user>
                    <password>SHARD_PASSWORD</password>
                </replica>
            </shard>
            <shard>
                <replica>
                    <host>clickhouse-2.example.org</host>
                    <port>9440</port>
                    <secure>1</secure>
                    <user>syclscope_shard</user>
                    <password>SHARD_PASSWORD</password>
                </replica>
            </shard>
        </syclscope>
    </remote_servers>

    <!-- How this server checks the others. It holds for all its outgoing connections. -->
    <openSSL>
        <client>
            <loadDefaultCAFile>true</loadDefaultCAFile>
            <!-- For an authority of your own: <caConfig>/etc/clickhouse-server/ca.pem</caConfig> -->
            <verificationMode>strict</verificationMode>
            <extendedVerification>true</extendedVerification>
            <invalidCertificateHandler><name>RejectCertificateHandler</name></invalidCertificateHandler>
        </client>
    </openSSL>
</yandex>
