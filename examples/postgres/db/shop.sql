CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL, city text NOT NULL);
CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    total numeric(8, 2) NOT NULL,
    status text NOT NULL CHECK (status IN ('open', 'shipped', 'cancelled'))
);

INSERT INTO customers VALUES (1, 'Ada Okafor', 'Leeds'), (2, 'Ben Sato', 'York'), (3, 'Cleo Marsh', 'Leeds');
INSERT INTO orders VALUES
    (101, 1, 42.50, 'shipped'),
    (102, 1, 18.00, 'open'),
    (103, 2, 260.00, 'open'),
    (104, 3, 75.25, 'shipped'),
    (105, 1, 9.99, 'open');

CREATE ROLE clerk LOGIN;
GRANT SELECT, INSERT, UPDATE, DELETE ON customers, orders TO clerk;
