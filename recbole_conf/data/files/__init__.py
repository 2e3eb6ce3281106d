"""Reading users' tables in any form, and writing files safely."""
