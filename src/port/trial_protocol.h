/*-------------------------------------------------------------------------
 *
 * trial_protocol.h
 *	  How pg_nvwal asks the module a question, and how the module answers.
 *
 * pg_nvwal runs "postgres -C" in a scratch data directory, and passes the settings below on
 * the command line.  The answer is a list of records on standard output.  A record is a kind and
 * two fields, each of the three ended by a zero byte.  Messages go to standard error as usual.
 *
 *-------------------------------------------------------------------------
 */
#ifndef NVWAL_TRIAL_PROTOCOL_H
#define NVWAL_TRIAL_PROTOCOL_H

/*
 * The real data directory.  If this is set, the run is a trial: the module answers pg_nvwal, and
 * no server starts.
 */
#define TRIAL_DATA_DIRECTORY "nvwal_trial.data_directory"

/* In a trial start, any value turns these on. */
#define TRIAL_PROBE_DEVICE "nvwal_trial.probe_device"
#define TRIAL_READ_HBA "nvwal_trial.read_hba"

/* In place of a trial start: list the settings of this file, or split this list of libraries. */
#define TRIAL_PARSE_FILE "nvwal_trial.parse_file"
#define TRIAL_SPLIT_LIST "nvwal_trial.split_list"

/* The kinds of record, and their fields. */
#define RECORD_LOADED "loaded"		   /* nvwal is preloaded */
#define RECORD_PROBING "probing"	   /* the ring's device is about to be written to */
#define RECORD_PROBED "probed"		   /* it has answered */
#define RECORD_LACKS_HOOK "lacks_hook" /* the server has no core hook */
#define RECORD_SETTING "setting"	   /* its name and value */
#define RECORD_SOURCE "source"		   /* the file and line of the setting before it */
#define RECORD_LIBRARY "library"	   /* a name from the list */
#define RECORD_BAD_LIST "bad_list"	   /* the list has a syntax error */

/* A message's CONTEXT begins with this if it names the settings that the message is about. */
#define TRIAL_CONTEXT "settings: "

#endif
