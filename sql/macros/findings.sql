CREATE MACRO findings(files := NULL, $source_parameters, $checking_parameters) AS TABLE
SELECT priority, check_id, if(is_known, '(known) ', '') || message AS message
FROM rocklake_verify(files := files, $checking, $source);

COMMENT ON MACRO TABLE findings IS 'Lists each finding with only its priority, check and message, which fit 80 columns.';
