# Print the Bayes score of DIRECTORY/0, DIRECTORY/1, ..., training on each message after scoring it.
# Usage: perl peer_spamassassin.pl DIRECTORY < labels
use strict;
use warnings;
use Mail::SpamAssassin;
use Mail::SpamAssassin::PerMsgStatus;

my ($directory) = @ARGV;
my @settings = (
    "bayes_path $directory/bayes",
    "bayes_auto_expire 0",
    "bayes_min_ham_num 1",
    "bayes_min_spam_num 1",
);
my $filter = Mail::SpamAssassin->new({
    dont_copy_prefs  => 1,
    local_tests_only => 1,
    post_config_text => join("\n", @settings, ""),
    userstate_dir    => $directory,
});
$filter->init(0);
$filter->init_learner({ wait_for_lock => 1 });
my $classifier = $filter->call_plugins("learner_get_implementation");

chomp(my @labels = <STDIN>);
for my $index (0 .. $#labels) {
    open(my $file, "<", "$directory/$index") or die "cannot open $directory/$index: $!";
    my $message = $filter->parse($file);
    my $status = Mail::SpamAssassin::PerMsgStatus->new($filter, $message);
    $status->extract_message_metadata();
    printf("%.17g\n", $classifier->scan($status, $message) // 0.5);
    $status->finish();
    $filter->learn($message, undef, $labels[$index] eq "spam" ? 1 : 0, 0)->finish();
    $message->finish();
}
