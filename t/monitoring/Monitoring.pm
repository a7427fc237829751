# Start postgres_exporter and Prometheus on loopback, with the files in monitoring/.
package Monitoring;

use strict;
use warnings FATAL => 'all';

use Cwd      qw(abs_path);
use Daemon   qw(free_address start_daemon write_json);
use Exporter qw(import);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(start_exporter start_prometheus);

# The server must have a role named "exporter".  Returns the exporter's address.
sub start_exporter
{
	my ($node) = @_;
	my $address = free_address();
	local $ENV{DATA_SOURCE_NAME} =
	  $node->connstr . ' dbname=postgres user=exporter sslmode=disable';

	# Some of the exporter's own queries are too old for this PostgreSQL.
	start_daemon(
		log_file('exporter_' . $node->name),
		'prometheus-postgres-exporter',
		"--web.listen-address=$address",
		'--extend.query-path=monitoring/queries.yaml',
		qw(--disable-default-metrics --disable-settings-metrics --no-collector.bgwriter)
	);
	return $address;
}

# Takes each instance's name and its exporter's address.  Returns the address of Prometheus.
sub start_prometheus
{
	my (%exporter) = @_;
	my $home = PostgreSQL::Test::Utils::tempdir('prometheus');
	my $address = free_address();
	my @targets =
	  map { { targets => [ $exporter{$_} ], labels => { instance => $_ } } }
	  keys %exporter;
	my $config = write_json(
		"$home/prometheus.yml",
		{
			global =>
			  { scrape_interval => '2s', evaluation_interval => '1s' },
			rule_files => [ abs_path('monitoring/alerts.yaml') ],
			scrape_configs =>
			  [ { job_name => 'postgres', static_configs => \@targets } ]
		});
	start_daemon(
		log_file('prometheus'), 'prometheus', "--config.file=$config",
		"--storage.tsdb.path=$home/data",
		"--web.listen-address=$address");
	return $address;
}

# A log beside the test's own, and named after it, since tests run side by side.
sub log_file
{
	my ($name) = @_;
	return "${PostgreSQL::Test::Utils::test_logfile}_$name.log";
}

1;
