/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/surprise.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define GRAM 4
#define BITS(count) ((count)*SCAP_SURPRISE_PER_BIT)
#define EXPECTED 1

/* What protocols and pages say all the time. A bar divides phrases. */
static const char commonplace[] =
	"get /|post /|head /|put /| http/1.1\r\n| http/1.0\r\n|http/1.1 200 ok\r\n|\r\n\r\n|"
	"\r\nhost: www.|\r\nuser-agent: mozilla/5.0 (windows nt 10.0; win64; x64) |"
	"mozilla/4.0 (compatible; msie |applewebkit/537.36 (khtml, like gecko) chrome/|safari/|"
	"firefox/|\r\naccept: */*\r\n|\r\naccept-encoding: gzip, deflate\r\n|"
	"\r\naccept-language: en-us|\r\nconnection: keep-alive\r\n|\r\nconnection: close\r\n|"
	"\r\ncontent-length: |\r\ncontent-type: text/html; charset=utf-8\r\n|text/plain|image/|"
	"application/octet-stream|application/x-www-form-urlencoded|application/json|"
	"multipart/form-data; boundary=|\r\ncontent-disposition: attachment; filename=\"|"
	"form-data; name=\"|\r\ncache-control: no-cache\r\n|\r\npragma: |\r\nreferer: http://|"
	"https://www.|\r\ncookie: |\r\nset-cookie: |\r\nserver: |nginx|apache|\r\ndate: | gmt\r\n|"
	"\r\nlocation: |\r\ntransfer-encoding: chunked\r\n|/index.php?|.html|.asp|.com/|.net|.org|"
	".jpg|.png|.gif|.css|<!doctype html>|<html>|</html>|<head>|</head>|<title>|</title>|<body>|"
	"</body>|<script type=\"text/javascript\">|</script>|<div class=\"|</div>|<span |</span>|"
	"<a href=\"|<img src=\"|<meta |<link |<input | value=\"| style=\"| width=\"| height=\"|"
	"<?xml version=\"1.0\"|function(|function |return |var |document.|window.|.length|this.|"
	"true|false|null|mail from:<|rcpt to:<|\r\nsubject: |\r\nfrom: |\r\nto: | the | and | that |"
	" with | for |getelementbyid(|getelementsbytagname(|addeventlistener(|queryselector(|"
	"createelement(|prototype.|\r\netag: |\r\nlast-modified: |\r\nexpires: |image/jpeg";

static uint32_t grams[sizeof(commonplace)];
static size_t gram_count;
static pthread_once_t grams_once = PTHREAD_ONCE_INIT;

static uint32_t gram_at(const uint8_t *bytes)
{
	uint32_t gram = 0;

	for (int i = 0; i < GRAM; i++)
		gram = gram << 8 | scap_fold(bytes[i]);
	return gram;
}

static int compare_grams(const void *one, const void *other)
{
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;

	return (a > b) - (a < b);
}

static void collect_grams(void)
{
	for (size_t i = 0; i + GRAM < sizeof(commonplace); i++)
		if (!memchr(commonplace + i, '|', GRAM))
			grams[gram_count++] = gram_at((const uint8_t *)commonplace + i);
	qsort(grams, gram_count, sizeof(*grams), compare_grams);
}

static uint8_t surprise_of(uint8_t byte)
{
	if (!byte || byte == 0xff || byte == ' ' || byte == '\r' || byte == '\n')
		return BITS(2);
	if (scap_is_letter(byte))
		return strchr("etaoinsr", scap_fold(byte)) ? BITS(3) : BITS(4);
	return byte < 0x7f ? BITS(5) : BITS(8);
}

void scap_surprise_estimate(const uint8_t *bytes, size_t len, uint8_t *surprise)
{
	pthread_once(&grams_once, collect_grams);
	for (size_t i = 0; i < len; i++) {
		bool repeats = i >= 2 && bytes[i] == bytes[i - 1] && bytes[i] == bytes[i - 2];
		uint32_t gram;

		/* Padding is common, but a long run of anything else is not. */
		surprise[i] = surprise_of(bytes[i]);
		if (repeats)
			surprise[i] = surprise[i] == BITS(2) ? EXPECTED : BITS(1);
		if (i + 1 < GRAM)
			continue;
		gram = gram_at(bytes + i + 1 - GRAM);
		if (bsearch(&gram, grams, gram_count, sizeof(*grams), compare_grams))
			memset(surprise + i + 1 - GRAM, EXPECTED, GRAM);
	}
}
