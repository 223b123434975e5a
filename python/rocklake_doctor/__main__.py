from rocklake_doctor.cli import main

main(prog_name="rocklake-doctor")
